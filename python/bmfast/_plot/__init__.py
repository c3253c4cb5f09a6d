"""Each result's plot, one module a job. They read a result by its attributes, and import no job."""
