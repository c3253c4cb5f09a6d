"""What several jobs share: the hold-out, the search for lam, and fitting new rows to a model."""
