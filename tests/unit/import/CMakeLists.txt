supd_unit_tests(import supd_import supd_config)
