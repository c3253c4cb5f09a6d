"""Each job's plot, one module a job."""
