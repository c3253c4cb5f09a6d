"""The results of Li, Zhu and Tang, "The Non-convex Geometry of Low-rank Matrix Optimization", recomputed."""
