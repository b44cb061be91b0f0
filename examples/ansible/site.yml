- name: Web servers
  hosts: pool_fleet:&tag_web
  remote_user: ops
  become: true
  tasks:
    - name: Install nginx
      ansible.builtin.apt: { name: nginx, update_cache: true }

- name: The database
  hosts: pool_fleet:&tag_db
  remote_user: ops
  become: true
  tasks:
    - name: Install PostgreSQL
      ansible.builtin.apt: { name: postgresql, update_cache: true }
