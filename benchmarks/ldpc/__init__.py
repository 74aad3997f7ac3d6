"""The 5G NR LDPC code, simulated, and the fit of `sksurvurc.nr` to it. See ``__main__``."""
