"""One benchmark a file. Files that start with an underscore are shared by cases, and are not run."""
