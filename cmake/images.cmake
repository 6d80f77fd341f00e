# Image decoding.
