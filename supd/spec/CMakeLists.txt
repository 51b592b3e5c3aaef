supd_module(spec supd_base)
