"""What users call: analyze, rewrite and compile, and declaring models and plugins."""
