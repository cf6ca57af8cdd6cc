"""Times the code that insitu generates beside upstream's, and counts what each leaves in loops."""
