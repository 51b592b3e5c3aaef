supd_unit_tests(probes supd_probes)
