supd_module(config supd_spec lib_toml)
