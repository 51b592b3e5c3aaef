supd_unit_tests(config supd_config)
