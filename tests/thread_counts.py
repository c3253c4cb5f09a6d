from threadpoolctl import threadpool_info


def blas_threads():
    """The count of each BLAS that is loaded."""
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
