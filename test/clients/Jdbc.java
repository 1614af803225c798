import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.LocalDateTime;

/** Uses the table orders as a BI tool does, and prints what it sees. */
class Jdbc {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            metadata(connection);
            prepared(connection);
            fetchSize(connection);
        }
    }

    static void metadata(Connection connection) throws SQLException {
        ResultSet tables = connection.getMetaData().getTables(null, "public", "%", null);
        while (tables.next())
            print("table", tables.getString("TABLE_NAME"), tables.getString("TABLE_TYPE"));
        ResultSet columns = connection.getMetaData().getColumns(null, null, "orders", "%");
        while (columns.next())
            print("column", columns.getString("COLUMN_NAME"), columns.getString("TYPE_NAME"));
    }

    /** From the fifth run the driver prepares on the server and reads binary values. */
    static void prepared(Connection connection) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(
            "SELECT price, placed FROM orders WHERE id = ? AND status = ? AND placed >= ?");
        for (int id = 1; id <= 30; id += 2) {
            statement.setInt(1, id);
            statement.setString(2, "Paid");
            statement.setObject(3, LocalDateTime.of(2026, 1, 1, 0, 0));
            ResultSet rows = statement.executeQuery();
            while (rows.next())
                print("order", rows.getBigDecimal(1), rows.getObject(2, LocalDateTime.class));
        }
    }

    /** Two portals are open at once, and each is read 100 rows at a time. */
    static void fetchSize(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        ResultSet up = open(connection, "SELECT id FROM orders ORDER BY id");
        ResultSet down = open(connection, "SELECT id FROM orders ORDER BY id DESC");
        while (up.next() && down.next())
            print("pair", up.getLong(1), down.getLong(1));
        connection.commit();
    }

    static ResultSet open(Connection connection, String sql) throws SQLException {
        Statement statement = connection.createStatement();
        statement.setFetchSize(100);
        return statement.executeQuery(sql);
    }

    static void print(String kind, Object first, Object second) {
        System.out.println(kind + "|" + first + "|" + second);
    }
}
