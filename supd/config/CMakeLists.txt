supd_module(config supd_import supd_process supd_spec lib_toml)
