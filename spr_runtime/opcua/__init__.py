"""An OPC UA client that judges a controller's joining results (OPC 40450-1), and writes the verdicts back."""
