supd_unit_tests(spec supd_config)
