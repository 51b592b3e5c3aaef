supd_module(base lib_fmt PRIVATE lib_json lib_cap)
