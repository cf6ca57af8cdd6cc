"""JITs a bufferized module and calls it on NumPy arrays. `program` is the way in.

`import insitu` does not import this package, so that most runs never load NumPy.
"""
