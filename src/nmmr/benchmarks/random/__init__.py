"""An endless family of numbered designs, which no method can memorise."""
