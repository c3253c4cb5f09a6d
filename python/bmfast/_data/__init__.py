"""Users' objects in, checked arrays out: cells, labels, frames, weights and units."""
