"""The renderer. A picture is a `Scene` of simple shapes, which the modules `png` and `svg` encode."""
