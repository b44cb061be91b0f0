sdn_zone:
  lan: { type: simple }
sdn_vnet:
  dmz: { zone: lan }
