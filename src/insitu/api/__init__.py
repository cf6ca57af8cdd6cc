"""The functions that users call: to analyze, rewrite and compile, and to declare their own ops."""
