supd_unit_tests(engine supd_sim supd_config)
