"""What the fitted jobs share: the model, its fit, the hold-out, the search, and fitting new rows."""
