"""Sheet materials: their properties, the built-in steels and aluminium alloys, and lookup by grade name."""
