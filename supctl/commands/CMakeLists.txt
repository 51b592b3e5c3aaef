supd_module(commands supd_views supd_top supd_exporter supd_import PRIVATE lib_cli11)
