supd_unit_tests(sim supd_report lib_json)
