"""OpenCL C sources, installed as the package ``nbocl.kernels``."""
