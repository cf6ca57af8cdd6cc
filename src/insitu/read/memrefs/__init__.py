"""Follows the input's own memrefs over the module, and shows the analysis what happens to them."""
