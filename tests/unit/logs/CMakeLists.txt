supd_unit_tests(logs supd_logs)
