supd_unit_tests(report supd_report)
