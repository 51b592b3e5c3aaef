supd_module(logs supd_loop supd_spec)
supd_favour_speed(format.cpp)
