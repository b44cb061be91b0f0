pool:
  team: { comment: The team, storages: [shared] }
