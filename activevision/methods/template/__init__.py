"""Saccadic search for a vector of Gabor magnitudes, after Moreno and Santos-Victor."""
