supd_unit_tests(engine supd_report supd_config)
