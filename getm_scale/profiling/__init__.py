"""Measuring the kernels beside other libraries, for ``getm-scale profile`` and the benchmark suite."""
