# The warehouse's own machine, reached over SSH as your ~/.ssh/config says.
- name: Connect the warehouse to the shop
  hosts: warehouse
  gather_facts: false
  tasks:
    - name: Write the API's address and key
      ansible.builtin.copy:
        dest: "~/{{ shop }}.json"
        content: "{{ {'url': api_url, 'key': api_key} | to_nice_json }}"
        mode: "0600"

    - name: Say where its stock levels are served
      ansible.builtin.set_stats:
        data:
          stock_url: "https://{{ ansible_host }}/stock"
