supd_module(commands supd_views supd_top supd_exec supd_exporter supd_import supd_report PRIVATE lib_cli11)
