//! Scalar arithmetic of OpenCL kernels.
