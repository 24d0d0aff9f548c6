# SPDX-License-Identifier: BSD-3-Clause

# Each test, and the functions that it wraps.
foreach name, link_args : {
	'cq_channel': [],
	'engines': [],
	'memory_callback': '-Wl,--wrap=rte_malloc_socket,--wrap=rte_free',
	'monitor': [],
	'registration': '-Wl,--wrap=pwrite64',
	'revocation': [],
	'standby': [],
	'steps': [],
}
	test(name,
		executable('test_' + name, 'test_' + name + '.c', 'cable.c', 'crew.c',
			link_args: link_args,
			dependencies: [ferrule_internal_dep, support_dep, cmocka_dep]),
		suite: 'threads',
		is_parallel: false,
	)
endforeach

# These two files of the library are built again, so that threads can be switched inside them.
test('key_races',
	executable('test_key_races',
		'test_key_races.c', 'cable.c', 'crew.c', 'interleave.c', 'key_actors.c',
		'../../lib/mem/grace.c', '../../lib/mem/key_change.c',
		c_args: ['-include', meson.current_source_dir() / 'interleave.h'],
		link_args: '-Wl,--wrap=pthread_mutex_lock',
		dependencies: [ferrule_internal_dep, support_dep, cmocka_dep]),
	suite: 'threads',
)
