"""The nodes that stand for a module, the models of its ops, and the geometry of windows."""
