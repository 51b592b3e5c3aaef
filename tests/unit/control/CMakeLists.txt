supd_unit_tests(control supd_control)
