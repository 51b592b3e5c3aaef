supd_unit_tests(supctl supd_views)
