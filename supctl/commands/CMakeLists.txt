supd_module(commands supd_views supd_top supd_exporter PRIVATE lib_cli11)
