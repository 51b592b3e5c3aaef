supd_module(commands supd_views PRIVATE lib_cli11)
