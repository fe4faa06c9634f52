//! Topology files, and what an environment sees of them.
