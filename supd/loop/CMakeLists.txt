supd_module(loop supd_base PRIVATE lib_uv)
