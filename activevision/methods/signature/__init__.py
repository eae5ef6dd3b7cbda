"""Selection and classification of local features with Gabor filters (Moreno, Bernardino and Santos-Victor)."""
