supd_unit_tests(daemon supd_daemon lib_json)
