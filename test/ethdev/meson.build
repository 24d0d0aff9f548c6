# SPDX-License-Identifier: BSD-3-Clause

with_veths = find_program('with_veths.sh')
link_test_deps = [ferrule_internal_dep, cmocka_dep, cc.find_library('rte_net_ring')]

test('ethdev_virtual_ports', with_veths,
	args: executable('test_virtual_ports', 'test_virtual_ports.c', 'links.c',
		dependencies: link_test_deps),
	suite: 'ethdev',
)

played = []
foreach call : ['dev_info_get', 'dev_configure', 'dev_set_mtu', 'dev_set_mc_addr_list',
		'allmulticast_enable', 'promiscuous_enable', 'promiscuous_disable',
		'promiscuous_get']
	played += '-Wl,--wrap=rte_eth_' + call
endforeach
test('ethdev_nic_set_up',
	executable('test_nic_set_up', 'test_nic_set_up.c', 'links.c',
		link_args: played,
		dependencies: link_test_deps),
	suite: 'ethdev',
)

played = []
foreach call : ['dev_callback_register', 'dev_callback_unregister', 'dev_rx_intr_enable',
		'dev_rx_intr_disable', 'dev_rx_intr_ctl_q_get_fd', 'dev_set_mc_addr_list',
		'promiscuous_get', 'dev_stop']
	played += '-Wl,--wrap=rte_eth_' + call
endforeach
test('ethdev_lost_port',
	executable('test_lost_port', 'test_lost_port.c', 'links.c',
		link_args: played,
		dependencies: link_test_deps),
	suite: 'ethdev',
)

played = ['-Wl,--wrap=rte_dev_event_callback_unregister']
foreach call : ['create', 'destroy', 'flush', 'validate']
	played += '-Wl,--wrap=rte_flow_' + call
endforeach
foreach call : ['allmulticast_enable', 'dev_callback_register', 'dev_configure',
		'dev_default_mac_addr_set', 'dev_flow_ctrl_get', 'dev_flow_ctrl_set',
		'dev_info_get', 'dev_priority_flow_ctrl_set', 'dev_reset', 'dev_rss_reta_update',
		'dev_rss_reta_query',
		'dev_rx_intr_ctl_q_get_fd', 'dev_rx_intr_disable', 'dev_rx_intr_enable',
		'dev_set_mc_addr_list', 'dev_set_mtu', 'dev_start', 'dev_stop', 'dev_vlan_filter',
		'macaddr_get', 'promiscuous_enable', 'promiscuous_get', 'rx_queue_setup',
		'tx_queue_info_get']
	played += '-Wl,--wrap=rte_eth_' + call
endforeach
foreach name : ['drivers', 'restart', 'bonds', 'flows', 'side_queue']
	test('ethdev_' + name, with_veths,
		args: executable('test_' + name, 'test_@0@.c'.format(name), 'hosts.c', 'links.c',
			'stand_in.c',
			link_args: played,
			dependencies: link_test_deps),
		suite: 'ethdev',
	)
endforeach

foreach name : ['memif', 'memif_faults', 'memif_peers', 'in_place']
	test('ethdev_' + name, with_veths,
		args: executable('test_' + name, 'test_@0@.c'.format(name), 'links.c',
			dependencies: link_test_deps),
		suite: 'ethdev',
	)
endforeach

test('port_programs', with_veths,
	args: [python.full_path(), pytest_args, files('test_programs.py')],
	depends: [ferrule_cli, ferrule_perf, ferrule_run],
	env: {'DPDK_VERSION': dpdk_dep.version()},
	suite: 'ethdev',
	is_parallel: false,
)

test('port_examples', with_veths,
	args: [python.full_path(), pytest_args, files('test_examples.py')],
	depends: [rping_example, embedded_example, nvmeof_target],
	env: {'DPDK_VERSION': dpdk_dep.version()},
	suite: 'ethdev',
	is_parallel: false,
)

test('ethdev_local_network', with_veths,
	args: executable('test_local_network', 'test_local_network.c', 'links.c',
		include_directories: sim_inc,
		link_args: '-Wl,--wrap=getsockopt',
		dependencies: link_test_deps),
	suite: ['ethdev', 'threads'],
)
