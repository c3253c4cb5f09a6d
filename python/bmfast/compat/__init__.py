"""Drop-ins for other packages: `bmfast.compat.fancyimpute` and `bmfast.compat.qiskit`."""
